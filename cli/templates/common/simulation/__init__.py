"""A strict stand-in for the cloud. Write it from the vendor's docs, never from the driver."""
