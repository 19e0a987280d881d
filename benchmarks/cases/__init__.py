"""Made-up inputs with known answers, which the cleaners are measured on."""
