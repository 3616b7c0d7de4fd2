# Read after the generated homeserver.yaml. The password comes from PGPASSWORD.
database:
  name: psycopg2
  args: { host: postgres, user: synapse, dbname: synapse }
