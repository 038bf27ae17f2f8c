// An OpenID provider on loopback that insists on PKCE. Usage: node provider.mjs PORT REDIRECT_URI
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const manyGroups = Array.from({ length: 400 }, (_, number) => `mailing-list-${number}`);
const accounts = {
  carol: { email: "carol@example.com", email_verified: true, groups: ["reviewers", ...manyGroups] },
  dave: { email: "dave@example.com", email_verified: true, groups: ["canteen"] },
  frank: { email: "carol@example.com", groups: ["reviewers"] },
  eve: { email: "carol@example.com", email_verified: false, groups: ["reviewers"] },
};

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "foureyes", client_secret: "test-secret", redirect_uris: [redirectUri] }],
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_context, id) => ({ accountId: id, claims: () => ({ sub: id, ...accounts[id] }) }),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const { params } = await provider.interactionDetails(context.req, context.res);
  const accountId = context.query.as;
  if (!accountId) {
    const links = [...Object.keys(accounts), "nobody"].map((id) => `<a href="?as=${id}">${id}</a>`);
    context.body = `<!doctype html><link rel="icon" href="data:,">${links.join(" ")}`;
    return;
  }
  let result = { error: "access_denied" };
  if (accountId in accounts) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(port, "127.0.0.1", () => console.log("listening"));
