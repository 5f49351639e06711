repo:
  namespace: stallprof
  api: v2.0
