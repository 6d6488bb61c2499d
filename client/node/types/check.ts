// Never run. tsc proves here that the declarations describe the source, and that they serve a typical program.
import express = require("express");
import declared = require("./index");
import declaredExpress = require("./express");
import source = require("../lib/index");
import sourceExpress = require("../lib/express");

source satisfies typeof declared;
sourceExpress satisfies typeof declaredExpress;
declared satisfies Record<keyof typeof source, unknown>;
declaredExpress satisfies Record<keyof typeof sourceExpress, unknown>;

export async function program(): Promise<void> {
  await using client = await declared.connect();
  await using hold = await client.reserve([
    ["spend/acme", { output_tokens: 4096 }],
    [client.quota("calls/acme"), 1],
  ]);
  await hold.commit({ output_tokens: 880 }, 1);
  // @ts-expect-error An amount is not a string.
  await client.reserve("tokens", "1");

  const limited = declaredExpress.limit(client, (request: express.Request) => ({
    quotas: [[declared.quotaName("tokens", request.get("X-Tenant") ?? ""), 4096]],
  }));
  express().post("/chat", limited, async (request, response) => {
    response.json({ committed: await request.hold.commit(1250) });
  });
}
