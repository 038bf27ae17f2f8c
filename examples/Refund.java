import java.io.IOException;
import java.math.BigDecimal;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;

/** The whole protocol with the JDK alone (17 or later): {@code java Refund.java}. */
public class Refund {
    static final String URL = System.getenv().getOrDefault("FOUREYES_URL", "http://127.0.0.1:8000");
    static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    public static void main(String[] args) throws Exception {
        String order = "order-" + UUID.randomUUID().toString().substring(0, 8);
        Map<?, ?> action = api("actions", Map.of(
                "tool", "refund_order",
                "arguments", Map.of("order_id", order, "amount", 800),
                "request_id", "req-" + order,
                "idempotency_key", "refund-" + order,
                "on_behalf_of", "raj"));
        String path = "actions/" + action.get("id");

        while ("pending".equals(action.get("status"))) {
            System.out.println("waiting for a reviewer: " + action.get("id"));
            action = api(path + "?wait=60", null);
        }
        // Claim the arguments as they are now: a reviewer may have edited them.
        String claimId = UUID.randomUUID().toString();
        if ("approved".equals(action.get("status"))) {
            action = api(path + "/claim",
                    Map.of("arguments", action.get("arguments"), "claim_id", claimId));
        }
        if (!Boolean.TRUE.equals(action.get("execute"))) {
            System.out.println(action.get("message"));
            return;
        }

        String outcome = "succeeded";
        String result;
        try {
            result = pay((Map<?, ?>) action.get("arguments"), action.get("id"));
        } catch (RuntimeException error) {
            outcome = "unknown"; // "failed" is only for an error that certainly had no effect.
            result = error.toString();
        }
        action = api(path + "/result",
                Map.of("claim_id", claimId, "outcome", outcome, "result", result));
        System.out.println(action.get("status"));
    }

    static String pay(Map<?, ?> arguments, Object idempotencyKey) {
        System.out.printf("paid %s for %s, idempotency key %s%n",
                arguments.get("amount"), arguments.get("order_id"), idempotencyKey);
        return "refunded";
    }

    /** Returns the action, also from a lost claim. Every request here is safe to send again. */
    static Map<?, ?> api(String path, Object body) throws Exception {
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(URL + "/v1/" + path))
                .timeout(Duration.ofSeconds(70))
                .header("Authorization", "Bearer " + System.getenv("FOUREYES_TOKEN"))
                .header("Content-Type", "application/json");
        if (body != null) {
            request.POST(HttpRequest.BodyPublishers.ofString(Json.write(body)));
        }
        for (int attempt = 1; ; attempt++) {
            try {
                var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
                if (response.statusCode() >= 500 || response.statusCode() == 429) {
                    throw new IOException("foureyes answered " + response.statusCode());
                }
                Map<?, ?> answer = (Map<?, ?>) new Json(response.body()).read();
                if (response.statusCode() < 300) return answer;
                if (answer.get("action") instanceof Map<?, ?> action) return action;
                throw new IllegalStateException(answer.get("code") + ": " + answer.get("detail"));
            } catch (IOException error) {
                if (attempt == 5) throw error;
                Thread.sleep(1000L * attempt);
            }
        }
    }

    /** The JDK has no JSON. In a real service, use your JSON library with BigDecimal numbers. */
    static class Json {
        private final String text;
        private int at;

        Json(String text) {
            this.text = text;
        }

        static String write(Object value) {
            if (value instanceof Map<?, ?> map) {
                return map.entrySet().stream()
                        .map(entry -> write(entry.getKey()) + ":" + write(entry.getValue()))
                        .collect(Collectors.joining(",", "{", "}"));
            }
            if (value instanceof List<?> list) {
                return list.stream().map(Json::write).collect(Collectors.joining(",", "[", "]"));
            }
            if (value instanceof String string) {
                return string.chars()
                        .mapToObj(c -> c < ' ' || c > '~' || c == '"' || c == '\\'
                                ? String.format("\\u%04x", c) : Character.toString(c))
                        .collect(Collectors.joining("", "\"", "\""));
            }
            return String.valueOf(value);
        }

        Object read() {
            if (take("{")) {
                Map<Object, Object> map = new LinkedHashMap<>();
                while (!take("}")) map.put(read(), read());
                return map;
            }
            if (take("[")) {
                List<Object> list = new ArrayList<>();
                while (!take("]")) list.add(read());
                return list;
            }
            if (take("\"")) return readString();
            if (take("true")) return true;
            if (take("false")) return false;
            if (take("null")) return null;
            int start = at;
            while ("+-.eE0123456789".indexOf(text.charAt(at)) >= 0) at++;
            return new BigDecimal(text.substring(start, at));
        }

        private String readString() {
            StringBuilder string = new StringBuilder();
            for (char c; (c = text.charAt(at++)) != '"'; ) {
                if (c != '\\') {
                    string.append(c);
                } else if ((c = text.charAt(at++)) == 'u') {
                    string.append((char) Integer.parseInt(text.substring(at, at += 4), 16));
                } else {
                    string.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(c)));
                }
            }
            return string.toString();
        }

        private boolean take(String token) {
            while (" \t\r\n,:".indexOf(text.charAt(at)) >= 0) at++;
            boolean found = text.startsWith(token, at);
            if (found) at += token.length();
            return found;
        }
    }
}
