-- Up Migration
update plans set price = price * 100;
