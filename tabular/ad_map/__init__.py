"""AD Course Map: logistic curves that all people pass through, each at their own age and pace."""
