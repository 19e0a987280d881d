"""Scoring episodes: graders, the model judge, rubrics, and how far they agree with people."""
