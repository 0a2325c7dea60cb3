-- migrate:up
update plans set price = price * 100;

-- migrate:down
