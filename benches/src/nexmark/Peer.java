import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.time.temporal.ChronoField;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs the query of WORK/script.sql three times: over a sample, which warms the JVM up and gives WORK/answer; over no
 * rows, to learn what starting a job costs; and over the input, which gives WORK/figures.
 *
 * <p>Arguments: the state backend, a limit in milliseconds or 0, WORK, and the folders of the sample and of the input.
 */
public final class Peer {
    private static final DateTimeFormatter TIMESTAMP = new DateTimeFormatterBuilder()
            .appendPattern("yyyy-MM-dd HH:mm:ss")
            .appendFraction(ChronoField.NANO_OF_SECOND, 0, 6, true)
            .toFormatter();

    private record Time(long wall, long cpu) {}

    private final String backend;
    private final Path work;

    private Peer(String backend, Path work) {
        this.backend = backend;
        this.work = work;
    }

    public static void main(String[] arguments) {
        int status = 0;
        try {
            new Peer(arguments[0], Path.of(arguments[2]))
                    .run(Long.parseLong(arguments[1]), Path.of(arguments[3]), Path.of(arguments[4]));
        } catch (Throwable failure) {
            failure.printStackTrace();
            status = 1;
        }
        // A job that is over its limit still has threads.
        Runtime.getRuntime().halt(status);
    }

    private void run(long limit, Path sample, Path input) throws Exception {
        Files.write(work.resolve("answer"), answer(query(sample, false)));
        Path empty = work.resolve("empty");
        for (String table : sample.toFile().list()) {
            Files.createDirectories(empty.resolve(table));
        }
        boolean hasState = query(empty, true).explain().contains("Exchange");
        Time start = time(query(empty, true), Long.MAX_VALUE);
        String figures;
        try {
            Time all = time(query(input, true), limit == 0 ? Long.MAX_VALUE : limit + start.wall);
            figures = List.of(Math.max(all.wall - start.wall, 1), Math.max(all.cpu - start.cpu, 1), hasState).toString();
        } catch (TimeoutException over) {
            figures = "null";
        }
        Files.writeString(work.resolve("figures"), figures);
    }

    private Table query(Path input, boolean checkpoints) throws Exception {
        Configuration settings = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("io.tmp.dirs", work.toString());
        settings.setString("parallelism.default", "2");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("restart-strategy.type", "none");
        settings.setString("state.backend.type", backend);
        settings.setString("taskmanager.memory.managed.size", "4gb");
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", "2s");
        settings.setString("table.exec.mini-batch.size", "50000");
        settings.setString("execution.checkpointing.dir", work.resolve("checkpoints").toUri().toString());
        // Collected rows would wait for checkpoints.
        if (checkpoints) {
            settings.setString("execution.checkpointing.interval", "10s");
            settings.setString("execution.checkpointing.incremental", "true");
        }
        TableEnvironment tables = TableEnvironment.create(settings);
        String[] statements = Files.readString(work.resolve("script.sql"))
                .replace("$input", input.toString().replace("'", "''"))
                .split(";\n");
        for (int at = 0; at < statements.length - 1; at++) {
            tables.executeSql(statements[at]);
        }
        return tables.sqlQuery(statements[statements.length - 1]);
    }

    /** From when the job has been planned and submitted. */
    private static Time time(Table query, long limit) throws Exception {
        OperatingSystemMXBean system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        System.gc();
        JobClient job = query.executeInsert(TableDescriptor.forConnector("blackhole").build()).getJobClient().get();
        long wall = System.nanoTime();
        long cpu = system.getProcessCpuTime();
        job.getJobExecutionResult().get(limit, TimeUnit.MILLISECONDS);
        return new Time((System.nanoTime() - wall) / 1_000_000, (system.getProcessCpuTime() - cpu) / 1_000_000);
    }

    /** The rows that its changes add up to, with tabs between their values. */
    private static List<String> answer(Table query) {
        Map<String, Integer> copies = new HashMap<>();
        query.execute().collect().forEachRemaining(row -> {
            boolean comes = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
            copies.merge(line(row), comes ? 1 : -1, Integer::sum);
        });
        List<String> lines = new ArrayList<>();
        copies.forEach((line, count) -> lines.addAll(Collections.nCopies(count, line)));
        return lines;
    }

    private static String line(Row row) {
        List<String> values = new ArrayList<>();
        for (int at = 0; at < row.getArity(); at++) {
            Object value = row.getField(at);
            values.add(value instanceof LocalDateTime time ? TIMESTAMP.format(time) : value == null ? "" : value.toString());
        }
        return String.join("\t", values);
    }
}
