"""What people and CI systems read: the console, JSON, JUnit and HTML."""
