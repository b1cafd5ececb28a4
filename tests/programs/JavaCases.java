// Known call chains under main -> outer -> middle, on a thread named "measured".
// Arguments: a case, milliseconds of CPU to use in it, and optionally "wait". With that, the program
// spins until it gets a line of input, so that it can be detected first. At the end it runs until
// its input is closed, so that its last samples can be read.
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;

public class JavaCases {
    static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    static final Object[] retained = new Object[50000];
    static final byte[] source = new byte[4096], destination = new byte[4096];
    static final LongSupplier[] suppliers = {() -> 1, () -> 2, () -> 3, () -> 4};
    static volatile long total;
    static volatile int iterationCount = 20000;
    static final int retainedWorkerCount = Integer.getInteger("retainedWorkers", 1);
    static int generation;

    public static class Worker0 implements LongSupplier {
        public long getAsLong() {
            long sum = 0;
            for (int i = 0; i < 400; i++) sum = (sum + (long) i * i) % 1009;
            return sum;
        }
    }

    // Defines a copy of Worker0 under another name, so that it has the same size and code.
    static class WorkerLoader extends ClassLoader {
        LongSupplier create(int number) throws Exception {
            try (InputStream input = JavaCases.class.getResourceAsStream("JavaCases$Worker0.class")) {
                byte[] bytes = new String(input.readAllBytes(), StandardCharsets.ISO_8859_1)
                        .replace("Worker0", "Worker" + number)
                        .getBytes(StandardCharsets.ISO_8859_1);
                return (LongSupplier) defineClass(null, bytes, 0, bytes.length)
                        .getConstructor().newInstance();
            }
        }
    }

    static long compute() {
        long sum = 0;
        for (long i = 0; i < iterationCount; i++) sum = (sum + i * i) % 1009; // hot line
        return sum;
    }

    static long inner() {
        return compute() + 1;
    }

    static long dispatch() {
        long sum = 0;
        for (int i = 0; i < 2000; i++) sum += suppliers[i & 3].getAsLong();
        for (int i = 0; i < 100; i++) System.arraycopy(source, i, destination, 0, 3000 + i);
        return sum;
    }

    static long allocate() {
        for (int i = 0; i < retained.length; i++) retained[i] = new long[4];
        return 0;
    }

    static native long callNative();

    static long runWorker(LongSupplier worker) {
        long sum = 0;
        for (int i = 0; i < 4000; i++) sum += worker.getAsLong();
        return sum;
    }

    static long call1(LongSupplier worker) { return runWorker(worker); }
    static long call2(LongSupplier worker) { return runWorker(worker); }
    static long call3(LongSupplier worker) { return runWorker(worker); }

    static long unload() throws Exception {
        int number = 1 + generation++ % 3;
        System.gc();
        LongSupplier worker = new WorkerLoader().create(number);
        // Retained workers fill the code cache, and are then unloaded together.
        if (generation % retainedWorkerCount == 0) Arrays.fill(retained, 0, retainedWorkerCount, null);
        else retained[generation % retainedWorkerCount] = worker;
        return number == 1 ? call1(worker) : number == 2 ? call2(worker) : call3(worker);
    }

    static class Base {
        long get() { return 1; }
    }

    static class Derived extends Base {
        long get() { return 2; }
    }

    static Base base = new Base();

    // Loading Derived invalidates the compiled caller, whose frame stays on the stack.
    static long invalidate(long end) throws Exception {
        if (end == 0) return 0;
        Class.forName("JavaCases$Derived");
        while (threads.getCurrentThreadCpuTime() < end) total += inner();
        return 0;
    }

    static long deoptimized(long end) throws Exception {
        return base.get() + invalidate(end); // deoptimized line
    }

    static long parkAndCompute() {
        long sum = 0;
        for (int i = 0; i < 200; i++) {
            Thread.yield();
            sum += inner();
        }
        return sum;
    }

    static long recurse(int depth) {
        return depth == 0 ? parkAndCompute() : recurse(depth - 1) + 1;
    }

    static long runVirtualThread() throws Exception {
        ExecutorService executor = (ExecutorService)
                Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        return executor.submit(() -> recurse(40)).get();
    }

    static long middle(String name, long end) throws Exception {
        switch (name) {
            case "compute": return inner();
            case "dispatch": return dispatch();
            case "allocate": return allocate();
            case "native": return callNative();
            case "unload": return unload();
            case "deoptimize": return deoptimized(end);
            case "sleep": Thread.sleep(20); return inner();
            default: throw new IllegalArgumentException("unknown case: " + name);
        }
    }

    static void outer(String name, long end) throws Exception {
        do {
            for (int i = 0; i < 10; i++) total += middle(name, end);
        } while (threads.getCurrentThreadCpuTime() < end);
    }

    static void spinUntilInput() throws Exception {
        while (System.in.available() == 0) Thread.yield();
        System.in.read();
    }

    public static void main(String[] arguments) throws Exception {
        String name = arguments[0];
        long duration = Long.parseLong(arguments[1]) * 1000000;
        if (name.equals("native")) System.load(System.getProperty("library"));
        if (name.equals("deoptimize")) for (int i = 0; i < 50000; i++) total += deoptimized(0);
        System.out.println("ready");
        if (arguments.length > 2) spinUntilInput();
        long end = threads.getCurrentThreadCpuTime() + duration;
        Thread.currentThread().setName(System.getProperty("thread", "measured"));
        if (name.equals("virtual")) for (int i = 0; i < 12; i++) total += runVirtualThread();
        else outer(name, end);
        if (System.getProperty("thread") == null) Thread.currentThread().setName("done");
        System.out.println("done");
        if (arguments.length > 2) System.in.read();
    }
}
