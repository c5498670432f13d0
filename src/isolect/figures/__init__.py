"""From tables to PDF, PNG and HTML."""
