# Prometheus alert rules, for a scrape job named "fundusd". docs/operating.md says what to do.
groups:
  - name: fundusd
    rules:
      - alert: FundusdDown
        expr: up{job="fundusd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "fundusd on {{ $labels.instance }} does not answer."

      - alert: FundusdDegraded
        expr: fundusd_healthy == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            fundusd on {{ $labels.instance }} is not getting its work done:
            {{ range printf "fundusd_trouble{instance=%q}" $labels.instance | query }}{{ .Labels.cause }}. {{ end }}

      - alert: FundusdQueueGrowing
        expr: fundusd_queued{priority="live"} > 100 and delta(fundusd_queued{priority="live"}[15m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} photographs wait, and the queue is not shrinking."

      - alert: FundusdDestinationDown
        expr: fundusd_destination_up == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Destination {{ $labels.destination }} cannot be reached."

      - alert: FundusdDeliveriesStuck
        expr: min_over_time(fundusd_deliveries{state="pending"}[1h]) > 0 and on (instance, destination) fundusd_destination_up == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Destination {{ $labels.destination }} answers, but does not take everything."

      - alert: FundusdWorkHeld
        expr: fundusd_deliveries{state=~"held|refused|withdraw"} > 0 or fundusd_jobs{state=~"failed|damaged|unrouted|corrected"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} in state {{ $labels.state }} need a person."

      - alert: FundusdDiskFilling
        expr: fundusd_disk_room_bytes <= 0 or predict_linear(fundusd_disk_room_bytes[3d], 14 * 86400) <= 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk has less than 14 days left."

      - alert: FundusdSenderSilent
        expr: time() - (fundusd_last_received_timestamp_seconds > 0) > 4 * 86400
        labels: {severity: warning}
        annotations:
          summary: "Sender {{ $labels.sender }} has sent nothing for four days."

      # It ends after a fortnight, when the camera is taken to be retired.
      - alert: FundusdCameraSilent
        expr: time() - (fundusd_camera_last_received_timestamp_seconds > 0) > 4 * 86400 < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} has sent nothing for four days."

      # The past day's share is over twice that of the fortnight before, plus five points.
      - alert: FundusdCameraInadequate
        expr: >-
          increase(fundusd_inadequate_total[1d])
          / (sum without (verdict) (increase(fundusd_verdicts_total{verdict=~"ok|ungradable"}[1d])) >= 20)
          > 0.05
          + 2 * increase(fundusd_inadequate_total[14d] offset 1d)
          / sum without (verdict) (increase(fundusd_verdicts_total{verdict=~"ok|ungradable"}[14d] offset 1d))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Photographs from {{ $labels.camera }} need a retake more often than they used to."

      # By the same rule.
      - alert: FundusdCameraDeclining
        expr: >-
          sum without (verdict) (increase(fundusd_verdicts_total{verdict="ungradable"}[1d]))
          / (sum without (verdict) (increase(fundusd_verdicts_total{verdict=~"ok|ungradable"}[1d])) >= 20)
          > 0.05
          + 2 * sum without (verdict) (increase(fundusd_verdicts_total{verdict="ungradable"}[14d] offset 1d))
          / sum without (verdict) (increase(fundusd_verdicts_total{verdict=~"ok|ungradable"}[14d] offset 1d))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Photographs from {{ $labels.camera }} are declined more often than they used to be."

      # Some photographs of the outer eye are usual, so it takes five and a quarter of the day's.
      - alert: FundusdCameraSkipped
        expr: >-
          (increase(fundusd_skipped_for_pixels_total[1d]) >= 5)
          > 0.25 * sum without (verdict) (increase(fundusd_verdicts_total[1d]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Many photographs from {{ $labels.camera }} show no fundus, and get no report."
