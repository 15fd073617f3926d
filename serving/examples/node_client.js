// Calls a model over gRPC. Needs: npm install @grpc/grpc-js @grpc/proto-loader
// Usage: node node_client.js [HOST:PORT]
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const { serving } = grpc.loadPackageDefinition(loader.loadSync(`${__dirname}/../predict.proto`)).tensorflow;
const tensorShape = (values) => ({ dim: [{ size: values.length }] });
const numbers = (values) => ({ dtype: "DT_FLOAT", tensorShape: tensorShape(values), floatVal: values });
// Buffers, because a plain string would be read as base64.
const text = (values) => ({
  dtype: "DT_STRING",
  tensorShape: tensorShape(values),
  stringVal: values.map((value) => Buffer.from(value)),
});

const client = new serving.PredictionService(process.argv[2] ?? "localhost:8500", grpc.credentials.createInsecure());
const request = { modelSpec: { name: "houses" }, inputs: { area: numbers([72, NaN]), town: text(["Leeds", ""]) } };
client.Predict(request, (error, reply) => {
  if (error) throw error;
  console.log(JSON.stringify(reply.outputs.prediction.floatVal));
});
