extends: forecaster
