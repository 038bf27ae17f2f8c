"""What people read, in their language. The pages and the messages to reviewers share it."""
