"""What `import rollbook` adds for programs."""
