"""Finds credentials and personal data in text, and puts stand-ins in their place."""
