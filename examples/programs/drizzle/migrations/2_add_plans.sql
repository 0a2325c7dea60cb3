insert into plans (name, price) values ('basic', 5), ('team', 20);
