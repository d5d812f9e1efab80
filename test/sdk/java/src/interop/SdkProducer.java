package interop;

import com.alibaba.fastjson.JSONObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

final class SdkProducer implements Driver.Handle {
    private static final int DEFAULT_ATTEMPTS = 3;

    private final String topic;
    private final Producer producer;
    private final BlockingQueue<JSONObject> checks = new LinkedBlockingQueue<>();
    // Both by message id.
    private final Map<String, Transaction> transactions = new ConcurrentHashMap<>();
    private final Map<String, TransactionResolution> verdicts = new ConcurrentHashMap<>();

    SdkProducer(JSONObject options) throws ClientException {
        topic = options.getString("topic");
        producer = Sdk.PROVIDER.newProducerBuilder()
            .setClientConfiguration(Sdk.configuration(options))
            .setTopics(topic)
            .setMaxAttempts(options.getBooleanValue("sendOnce") ? 1 : DEFAULT_ATTEMPTS)
            .setTransactionChecker(this::check)
            .build();
    }

    private TransactionResolution check(MessageView message) {
        checks.add(Sdk.delivered(message));
        return verdicts.getOrDefault(message.getMessageId().toString(), TransactionResolution.UNKNOWN);
    }

    @Override
    public Object call(String op, JSONObject args) throws ClientException {
        switch (op) {
            case "sync", "transaction" -> {
                List<JSONObject> receipts = new ArrayList<>();
                for (JSONObject source : args.getJSONArray("messages").toJavaList(JSONObject.class)) {
                    SendReceipt receipt = op.equals("sync") ? producer.send(build(source)) : begin(build(source));
                    receipts.add(new JSONObject().fluentPut("id", receipt.getMessageId().toString()).fluentPut("recallHandle", receipt.getRecallHandle()));
                }
                return receipts;
            }
            case "recall" -> {
                return producer.recallMessage(topic, args.getString("recallHandle")).getMessageId().toString();
            }
            case "take" -> {
                return Sdk.drain(checks);
            }
            case "end" -> end(transactions.get(args.getString("key")), args.getString("verdict"));
            case "decide" -> verdicts.put(args.getString("key"), TransactionResolution.valueOf(args.getString("verdict")));
            default -> throw Driver.unknown(op);
        }
        return null;
    }

    private SendReceipt begin(Message message) throws ClientException {
        Transaction transaction = producer.beginTransaction();
        SendReceipt receipt = producer.send(message, transaction);
        transactions.put(receipt.getMessageId().toString(), transaction);
        return receipt;
    }

    private static void end(Transaction transaction, String verdict) throws ClientException {
        if (verdict.equals("COMMIT")) {
            transaction.commit();
        } else {
            transaction.rollback();
        }
    }

    private Message build(JSONObject source) {
        MessageBuilder message = Sdk.PROVIDER.newMessageBuilder().setTopic(topic).setBody(source.getBytes("body"));
        if (source.containsKey("tag")) {
            message.setTag(source.getString("tag"));
        }
        if (source.containsKey("keys")) {
            message.setKeys(source.getString("keys").split(" "));
        }
        if (source.containsKey("group")) {
            message.setMessageGroup(source.getString("group"));
        }
        if (source.containsKey("delay")) {
            message.setDeliveryTimestamp(source.getJSONObject("delay").getLongValue("value"));
        }
        if (source.containsKey("properties")) {
            source.getJSONObject("properties").forEach((name, value) -> message.addProperty(name, (String) value));
        }
        return message.build();
    }

    @Override
    public void close() {
        Sdk.close(producer);
    }
}
