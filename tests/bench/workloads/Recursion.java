import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Like recursion.c. */
public class Recursion {
    static volatile int result;

    static int descend(int depth) {
        int sum = depth > 0 ? descend(depth - 1) : 0;
        for (int i = 0; i < (depth > 0 ? 1 : 30000); i++) sum = (sum + i * i) % 1009;
        return sum;
    }

    public static void main(String[] arguments) throws IOException {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        int maxDepth = Integer.parseInt(arguments[0]);
        while (System.in.read() >= 0) {
            int iterationCount = 0;
            long end = threads.getCurrentThreadCpuTime() + 500_000_000;
            for (; threads.getCurrentThreadCpuTime() < end; iterationCount++)
                result = descend(maxDepth);
            System.out.println(iterationCount);
        }
    }
}
