"""From a failing case to a finding: whose fault it is, its smallest form, its condition and its script."""
