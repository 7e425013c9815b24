"""ProFuse, the two-stage transformer over features and their histories, and its test-time adaptation."""
