import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.QueriesApi;
import org.openapitools.client.api.RuntimesApi;
import org.openapitools.client.model.*;

/** A refund's whole life, through a client that was generated from the OpenAPI document. */
public class GeneratedClient {
    public static void main(String[] args) throws Exception {
        ApiClient bot = client(args[0], args[1]);
        RuntimesApi agent = new RuntimesApi(bot), reviewer = new RuntimesApi(client(args[0], args[2]));
        Map<String, Object> refund = Map.of("order_id", "A1", "amount", 80);

        Proposal proposal = new Proposal().tool("refund_order").arguments(refund).requestId("r1");
        Action action = agent.propose(proposal, "key-1");
        System.out.println(action.getStatus());

        VoteInput vote = new VoteInput().decision(VoteInput.DecisionEnum.APPROVE);
        reviewer.vote(action.getId(), vote.revision(action.getRevision()));
        action = new QueriesApi(bot).getAction(action.getId(), java.math.BigDecimal.TEN);
        System.out.println(action.getStatus());

        ClaimInput claim = new ClaimInput().arguments(action.getArguments());
        action = agent.claim(action.getId(), claim);
        System.out.println(action.getExecute());

        ResultInput result = new ResultInput().claimId(action.getClaimId()).result(Map.of("paid", 80));
        action = agent.report(action.getId(), result.outcome(ResultInput.OutcomeEnum.SUCCEEDED));
        System.out.println(action.getResult());

        try {
            agent.claim(action.getId(), claim);
        } catch (ApiException refusal) {
            String body = refusal.getResponseBody();
            System.out.println(bot.getObjectMapper().readValue(body, Problem.class).getCode());
        }
    }

    static ApiClient client(String url, String token) {
        ApiClient client = new ApiClient();
        client.updateBaseUri(url);
        return client.setRequestInterceptor(each -> each.header("Authorization", "Bearer " + token));
    }
}
