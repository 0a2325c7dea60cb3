create table effects (task_id int);
