"""From the run folder of an RL trainer to a fine-tuning file, without a database."""
