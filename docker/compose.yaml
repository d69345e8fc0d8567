# A master and two workers. No port is published, as Spark's standalone mode has no authentication.
# DATA is the host folder that all of them see as /data. User 1000 must be able to write to it.
x-spark: &spark
  image: lsi-spark
  pull_policy: never  # it is built here, and a registry's image of that name is a stranger's
  init: true
  volumes:
    - ${DATA:?set DATA to the folder that holds your tables}:/data

services:
  master:
    <<: *spark
    build:
      context: ..
      dockerfile: docker/Dockerfile
    entrypoint: [spark-class, org.apache.spark.deploy.master.Master]
    command: [--host, master]

  worker:
    <<: *spark
    depends_on: [master]
    deploy:
      replicas: 2
    entrypoint: [spark-class, org.apache.spark.deploy.worker.Worker]
    command: [--work-dir, /tmp/work, "spark://master:7077"]

  job:
    <<: *spark
    profiles: [job]
    depends_on: [worker]
    entrypoint: [spark-submit, --master, "spark://master:7077", /opt/lsi-spark/jobs/impute.py]
    command: [--help]
