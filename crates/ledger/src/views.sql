-- docs/postgresql.md describes the views. In the table, times are in seconds since 1970 and lengths in microseconds.

CREATE TABLE plain_job (
    key bigint PRIMARY KEY, cluster text, user_name text, account text, partition text, qos text, wckey text, name text,
    nodes text, gpu_type text, state text, cpu_basis text, memory_basis text, energy_basis text, uid bigint, id bigint,
    array_id bigint, array_task bigint, exit_code bigint, signal bigint, self_reported bigint, submitted bigint,
    started bigint, ended bigint, wait bigint, elapsed bigint, time_limit bigint, node_count bigint, cpus bigint,
    memory bigint, gpus bigint, billing bigint, cpu bigint, cpu_capacity bigint, peak_memory bigint,
    counted_memory bigint, gpu_busy bigint, energy bigint);
CREATE INDEX plain_job_by_end ON plain_job (to_timestamp(ended));
CREATE INDEX plain_job_by_id ON plain_job (id);

CREATE SCHEMA sledger;

-- The second item in FROM costs nothing, and keeps PostgreSQL from letting anyone write through the view.
CREATE VIEW sledger.jobs AS SELECT
    nullif(cluster, '') AS cluster, id AS job_id, array_id AS array_job_id, array_task AS array_task_id,
    nullif(name, '') AS name, nullif(user_name, '') AS user_name, uid, nullif(account, '') AS account,
    nullif(partition, '') AS partition, nullif(qos, '') AS qos, nullif(wckey, '') AS wckey,
    nullif(state, '') AS state, exit_code, signal, self_reported = 1 AS self_reported,
    to_timestamp(submitted) AS submitted, to_timestamp(started) AS started, to_timestamp(ended) AS ended,
    wait AS wait_seconds, elapsed / 1e6::float8 AS elapsed_seconds, time_limit AS time_limit_seconds,
    nullif(nodes, '') AS nodes, node_count, cpus, memory AS memory_bytes, gpus, nullif(gpu_type, '') AS gpu_type, billing,
    cpu / 1e6::float8 AS cpu_seconds, nullif(cpu_basis, '') AS cpu_basis,
    cpu_capacity / 1e6::float8 AS cpu_capacity_seconds, cpu::float8 / cpu_capacity AS cpu_efficiency,
    peak_memory AS peak_memory_bytes, nullif(memory_basis, '') AS memory_basis,
    counted_memory::float8 / memory AS memory_efficiency,
    gpu_busy / 1e6::float8 AS gpu_busy_seconds, gpu_busy / nullif(elapsed::float8 * gpus, 0) AS gpu_efficiency,
    energy AS energy_joules, nullif(energy_basis, '') AS energy_basis
FROM plain_job, (SELECT) AS read_only;

CREATE VIEW sledger.job_days AS SELECT
    to_timestamp(midnight) AS day, cluster, job_id, user_name, account, partition, qos, wckey, self_reported, started,
    ended, hours, hours * cpus AS cpu_hours, hours * gpus AS gpu_hours, hours * node_count AS node_hours,
    hours * billing AS billing_hours
FROM sledger.jobs,
    LATERAL (SELECT date_part('epoch', started)::bigint AS since, date_part('epoch', ended)::bigint AS until) AS run,
    generate_series(since / 86400 * 86400, until - 1, 86400) AS midnight,
    LATERAL (SELECT elapsed_seconds / 3600 * (least(until, midnight + 86400) - greatest(since, midnight))
        / nullif(until - since, 0) AS hours) AS part
WHERE ended > started;
