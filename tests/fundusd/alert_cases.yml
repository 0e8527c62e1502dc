rule_files: [../../deploy/alerts.yml]
evaluation_interval: 5m
tests:
  - name: each fault raises its alert, and its healthy twin does not
    interval: 5m
    input_series:
      - {series: 'up{job="fundusd", is="bad"}', values: 0x900}
      - {series: 'up{job="fundusd"}', values: 1x900}
      - {series: 'fundusd_healthy{instance="a", is="bad"}', values: 0x900}
      - {series: 'fundusd_trouble{instance="a", cause="the disk is full"}', values: 1x900}
      - {series: 'fundusd_healthy{instance="b"}', values: 1x900}
      - {series: 'fundusd_queued{priority="live", is="bad"}', values: 0+5x900}
      - {series: 'fundusd_queued{priority="live"}', values: 9000-5x900}
      - {series: 'fundusd_destination_up{destination="a", is="bad"}', values: 0x900}
      - {series: 'fundusd_destination_up{destination="b"}', values: 1x900}
      - {series: 'fundusd_deliveries{destination="b", state="pending", is="bad"}', values: 1x900}
      - {series: 'fundusd_deliveries{destination="b", state="held", is="bad"}', values: 1x900}
      - {series: 'fundusd_deliveries{destination="b", state="refused"}', values: 0x900}
      - {series: 'fundusd_disk_room_bytes{is="bad"}', values: 4000-1x900}
      - {series: 'fundusd_disk_room_bytes', values: 9000-1x900}
      - {series: 'fundusd_last_received_timestamp_seconds{is="bad"}', values: 1x1300}
      - {series: 'fundusd_last_received_timestamp_seconds', values: 1+300x1300}
      - {series: 'fundusd_verdicts_total{verdict="ok", is="bad"}', values: 0+10x900}
      - {series: 'fundusd_verdicts_total{verdict="ungradable", is="bad"}', values: 0x600 0+3x300}
      - {series: 'fundusd_verdicts_total{verdict="ok"}', values: 0+10x900}
      - {series: 'fundusd_verdicts_total{verdict="ungradable"}', values: 0+3x900}
      - {series: 'fundusd_skipped_for_pixels_total{is="bad"}', values: 0+9x900}
      - {series: 'fundusd_skipped_for_pixels_total', values: 0+1x900}
      - {series: 'fundusd_inadequate_total{is="bad"}', values: 0x600 0+3x300}
      - {series: 'fundusd_inadequate_total', values: 0+3x900}
      - {series: 'fundusd_camera_last_received_timestamp_seconds{is="bad"}', values: 1x1300}
      - {series: 'fundusd_camera_last_received_timestamp_seconds', values: 1+300x1300}
    alert_rule_test:
      - alertname: FundusdDegraded
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, is: bad, severity: critical}
            exp_annotations:
              summary: "fundusd on a is not getting its work done: the disk is full. "
    promql_expr_test:
      - expr: count by (alertname, is) (ALERTS{alertstate="firing"})
        eval_time: 3d
        exp_samples:
          - {labels: '{alertname="FundusdDown", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdDegraded", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdQueueGrowing", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdDestinationDown", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdDeliveriesStuck", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdWorkHeld", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdDiskFilling", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdCameraDeclining", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdCameraInadequate", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdCameraSkipped", is="bad"}', value: 1}
      - expr: count by (alertname, is) (ALERTS{alertname=~"Fundusd.*Silent"})
        eval_time: 4d1h
        exp_samples:
          - {labels: '{alertname="FundusdCameraSilent", is="bad"}', value: 1}
          - {labels: '{alertname="FundusdSenderSilent", is="bad"}', value: 1}
