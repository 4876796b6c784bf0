"""The stage that trains a ReStyle encoder (Alaluf et al., 2021) for a finished generator."""
