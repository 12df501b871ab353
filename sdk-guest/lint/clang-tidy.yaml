# Left out: one wants a type for each argument, and one takes every byte's promotion for a loss.
Checks: >
  clang-diagnostic-*, clang-analyzer-*, bugprone-*, cert-*,
  -bugprone-easily-swappable-parameters, -bugprone-narrowing-conversions
HeaderFilterRegex: sdk/
WarningsAsErrors: "*"
