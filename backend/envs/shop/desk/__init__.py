"""The shop's service desk, where a customer must be asked for details, and an order is changed."""
