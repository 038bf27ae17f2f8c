"""What the API and the dashboard share: reading a body, problems, streams and log lines."""
