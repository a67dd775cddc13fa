# Two styles, with a prior each. The policy is told which one to show.
motions:
  - {file: walk, weight: 1, style: normal}
  - {file: zombie, weight: 1, style: zombie}
