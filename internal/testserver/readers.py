"""Reads tables with Spark, DuckDB or pyiceberg, and writes what each saw to a Parquet file.

Takes one JSON request a line and answers each with a JSON string: an error, or "" for success.
"""

import functools
import glob
import json
import os
import shutil
import sys
import traceback


@functools.cache
def spark_session():
    from pyspark.sql import SparkSession

    # The settings only say how the copy is written. Reading is left as users have it.
    return (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        .config("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED")
        .getOrCreate()
    )


def spark(request, out):
    folder = out + ".spark"
    spark_session().read.parquet(request["table"]).where(request["where"]).coalesce(1).write.parquet(folder)
    shutil.move(glob.glob(folder + "/*.parquet")[0], out)


def duckdb(request, out):
    import duckdb as engine

    connection = engine.connect(config={"autoinstall_known_extensions": "false"})
    connection.read_parquet(request["table"] + "/*.parquet").filter(request["where"]).write_parquet(out)


def pyiceberg(request, out):
    import pyarrow.parquet
    from pyiceberg.catalog.glue import GlueCatalog

    catalog = GlueCatalog("test", **{
        "glue.endpoint": request["glue"],
        "s3.endpoint": request["s3"],
        "client.region": os.environ["AWS_REGION"],
        "client.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "client.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    })
    pyarrow.parquet.write_table(catalog.load_table(request["table"]).scan().to_arrow(), out)


def main():
    # The engines print too, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    engines = {"spark": spark, "duckdb": duckdb, "pyiceberg": pyiceberg}
    for line in sys.stdin:
        request, error = json.loads(line), ""
        try:
            engines[request["engine"]](request, request["out"])
        except Exception:
            error = traceback.format_exc()
        print(json.dumps(error), file=answers)


main()
