"""What every way of training shares. It needs neither torch nor scikit-learn."""
