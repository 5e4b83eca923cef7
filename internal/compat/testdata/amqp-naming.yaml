subscription-naming: amqp
