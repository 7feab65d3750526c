# Every key and form that release 0.1.0 reads.
rules:
  latency:
    category: speed
    metrics: '(vm|graph)/\w+_us'
    min: 0
    max: 1e6
  steady:
    category: speed
    metrics: [vm/median_us, 'graph/(?i)MEDIAN_US']
    max_change: 1000
  loads_at_once: {category: start, metrics: '.*/load_ms', max: 0}
  fits:
    category: memory
    metrics:
      - .*/peak_rss_mb
      - .*/threads
    min: 1
    max: 256
