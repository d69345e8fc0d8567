# Two jobs: one fits the model now and then, and one fills each night from it. docs/deployment.md explains them.
#   databricks bundle deploy --var source=CATALOG.SCHEMA.TABLE,schema=CATALOG.SCHEMA,volume=/Volumes/...
bundle:
  name: lsi-spark

variables:
  source: {description: The table with gaps}
  schema: {description: "The catalog and schema for the filled table, the donors and the record of runs"}
  volume: {description: "A folder in a Volume that has settings.yaml, and gets the model and the reports"}
  fit_where: {description: The rows to fit on, default: "true"}
  night_where:
    description: The rows to fill each night. An overlap is safe, and mends a night that was missed.
    default: loaded_on >= date_sub(current_date(), 2)

artifacts:
  wheel:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist .
    dynamic_version: true  # serverless keeps a cached wheel until its version changes

resources:
  jobs:
    fit:
      name: lsi-spark fit
      max_concurrent_runs: 1
      schedule: {quartz_cron_expression: "0 0 12 1 1/3 ?", timezone_id: UTC}  # each quarter, far from the night's run
      email_notifications:
        on_failure: ["${workspace.current_user.userName}"]
      tasks:
        - task_key: fit
          disable_auto_optimization: true
          environment_key: default
          spark_python_task:
            python_file: jobs/fit.py
            parameters:
              - --input=table:${var.source}
              - --where=${var.fit_where}
              - --config=${var.volume}/settings.yaml
              - --model=${var.volume}/model
              - --donors=table:${var.schema}.lsi_donors
              - --report=${var.volume}/fit.html
              - --record=table:${var.schema}.lsi_runs
              - --overwrite
      environments: &environments
        - environment_key: default
          spec:
            environment_version: "4"
            dependencies: [dist/*.whl]

    nightly:
      name: lsi-spark nightly fill
      max_concurrent_runs: 1
      schedule: {quartz_cron_expression: "0 0 2 * * ?", timezone_id: UTC}
      email_notifications:
        on_failure: ["${workspace.current_user.userName}"]
      parameters:
        - {name: where, default: "${var.night_where}"}
      tasks:
        - task_key: fill
          disable_auto_optimization: true  # serverless would otherwise retry a run that drift has stopped
          environment_key: default
          spark_python_task:
            python_file: jobs/impute.py
            parameters:
              - --input=table:${var.source}
              - --where={{job.parameters.where}}
              - --model=${var.volume}/model
              - --output=table:${var.schema}.lsi_filled
              - --mode=merge
              - --fail-on-drift
              - --report=${var.volume}/nightly.html
              - --record=table:${var.schema}.lsi_runs
      environments: *environments

targets:
  dev:
    default: true
    mode: development  # its schedules are paused
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
