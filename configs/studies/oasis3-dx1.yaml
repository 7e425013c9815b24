# OASIS-3's free-text diagnoses, in lower case and with one space for any punctuation. The first match wins.
missing: q
CN: cognitively normal|no dementia
uncertain: (uncertain|unc) .*|0 5 in memory only|incipient demt ptp
disputed: incipient non ad dem|proaph w o dement
DEM: (ad dem|non ad dem|dlbd|vascular demt|frontotemporal demt|dementia pd).*|dat( .*)?
