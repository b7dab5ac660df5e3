// Uses the shop example. A misspelt route, argument or field here fails `tsc`.
import { badge, connect, follow, MirrorWriteRefused, result } from "./memql.js";

const memql = connect(process.env.MEMQL_URL!, process.env.MEMQL_KEY!);

for (const concept of await result(memql.GET("/v1/concepts"))) {
  if (concept.origin === "bundle") console.log(`${concept.id}: ${badge(concept)}`);
}

const price = await result(
  memql.POST("/v1/mutation/shop.setPrice", { body: { productId: "kettle", cents: 4200 } }),
);
console.log(`${price.id} costs ${(price.payload.cents / 100).toFixed(2)}`);

for await (const page of follow(memql, price.concept)) {
  for (const change of page.result) console.log(`${change.id} reached version ${change.version}`);
  break;
}

try {
  const body = { productId: "kettle", title: "Mine" };
  await result(memql.POST("/v1/mutation/shop.renameProduct", { body }));
} catch (error) {
  if (!(error instanceof MirrorWriteRefused)) throw error;
  console.log(`Products are renamed in ${error.origin}`);
}
