apiVersion: 1
datasources:
  - name: DGA
    uid: dga
    type: influxdb
    access: proxy
    url: $DGA_INFLUXDB_URL
    user: grafana
    jsonData:
      version: InfluxQL
      dbName: dga
      httpMode: GET
    secureJsonData:
      password: $DGA_INFLUXDB_PASSWORD
  # The dashboard embeds the Duval zone outlines as CSV, which this built-in data source returns as data frames.
  - name: DGA zone outlines
    uid: dga-zones
    type: grafana-testdata-datasource
    access: proxy
