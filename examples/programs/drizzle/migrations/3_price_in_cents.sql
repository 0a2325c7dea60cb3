update plans set price = price * 100;
