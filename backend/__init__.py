"""Everything that Rollbook does, apart from storing and drawing."""
