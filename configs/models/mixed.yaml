extends: forecaster
default:
  fixed_penalty: 1.0
  # These three are the logistic regression's.
  logistic_penalty: 10.0
  most_pairs_a_person: 200
  weight_by_person: 0.5
  # Months. Adds recency-weighted means of the history to the inputs, as the ensemble does.
  mean_half_life: null
