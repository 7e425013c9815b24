"""ADNI: ADNIMERGE, the tables by domain, and the wide merge of every table."""
