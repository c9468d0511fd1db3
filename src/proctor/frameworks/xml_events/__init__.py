"""What the frameworks that report through a growing XML document share."""
