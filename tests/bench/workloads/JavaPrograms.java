// Workloads of java.py. Each prints "ready" once it is warm, and then runs until it is killed.
// Arguments: "javac" and source files, or "http".
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Arrays;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.tools.ToolProvider;

public class JavaPrograms {
    static final long WARM_UP_NS = 6_000_000_000L;

    static String formatItems() {
        return IntStream.range(0, 200)
                .mapToObj(i -> String.format("{\"id\":%d,\"name\":\"item-%x\"}", i, i * 7919))
                .sorted()
                .collect(Collectors.joining(",", "[", "]"));
    }

    static Callable<?> startHttpService() throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server =
                HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/", exchange -> {
            byte[] body = formatItems().getBytes();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
        HttpClient client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
        URI address = URI.create("http://127.0.0.1:" + server.getAddress().getPort());
        HttpRequest request = HttpRequest.newBuilder(address).build();
        return () -> client.send(request, HttpResponse.BodyHandlers.ofString());
    }

    public static void main(String[] arguments) throws Exception {
        String[] rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        Callable<?> iteration = switch (arguments[0]) {
            case "javac" -> () -> ToolProvider.getSystemJavaCompiler().run(null, null, null, rest);
            case "http" -> startHttpService();
            default -> throw new IllegalArgumentException("unknown program: " + arguments[0]);
        };
        long warmNs = System.nanoTime() + WARM_UP_NS;
        while (System.nanoTime() < warmNs) iteration.call();
        System.out.println("ready");
        while (true) iteration.call();
    }
}
