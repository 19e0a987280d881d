"""What runs beside a submitted program, which can read this folder.

It is imported as `inside`, without the rest of Rollbook. Every import here is paid for by each submission.
"""
