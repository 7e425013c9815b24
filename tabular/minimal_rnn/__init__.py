"""MinimalRNN (Nguyen et al. 2020): a recurrent network that fills its own gaps."""
