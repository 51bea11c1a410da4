"""From a failing case to a finding: whose fault it is, its smallest form, its condition, workarounds and a script."""
