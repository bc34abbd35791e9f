base: &base {size: [32, 16], name: 'a b'}
derived:
  <<: *base
  steps:
    - !Warmup {length: 10}
    - !!python/tuple [1, 2]
  empty:
