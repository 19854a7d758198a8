"""What our HTTP services share, whatever their routes."""
